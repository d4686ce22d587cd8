<?xml version="1.0" encoding="utf-8"?>
<edmx:Edmx Version="4.0" xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx" xmlns="http://docs.oasis-open.org/odata/ns/edm">
  <edmx:Reference Uri="vocabularies/Org.OData.Core.V1.xml">
    <edmx:Include Namespace="Org.OData.Core.V1" Alias="SAP__core"/>
  </edmx:Reference>
  <edmx:Reference Uri="vocabularies/com.sap.vocabularies.Common.v1.xml">
    <edmx:Include Namespace="com.sap.vocabularies.Common.v1" Alias="SAP__common"/>
  </edmx:Reference>
  <edmx:Reference Uri="vocabularies/Org.OData.Measures.V1.xml">
    <edmx:Include Namespace="Org.OData.Measures.V1" Alias="SAP__measures"/>
  </edmx:Reference>
  <edmx:DataServices>
    <Schema Namespace="com.example.zrt1_api_blocked_order" Alias="SAP__self">
      <EntityType Name="BlockedOrderType">
        <Key><PropertyRef Name="SalesOrder"/></Key>
        <Property Name="SalesOrder" Type="Edm.String" MaxLength="10" Nullable="false"/>
        <Property Name="SoldToParty" Type="Edm.String" MaxLength="10" Nullable="false"/>
        <Property Name="CustomerName" Type="Edm.String" MaxLength="40" Nullable="false"/>
        <Property Name="NetAmount" Type="Edm.Decimal" Precision="15" Scale="2" Nullable="false"/>
        <Property Name="Currency" Type="Edm.String" MaxLength="5" Nullable="false"/>
        <Property Name="CreditLimit" Type="Edm.Decimal" Precision="15" Scale="2" Nullable="false"/>
        <Property Name="CreditExposure" Type="Edm.Decimal" Precision="15" Scale="2" Nullable="false"/>
        <Property Name="OverdueAmount" Type="Edm.Decimal" Precision="15" Scale="2" Nullable="false"/>
        <Property Name="BlockStatus" Type="Edm.String" MaxLength="10" Nullable="false"/>
        <Property Name="ReviewNote" Type="Edm.String" MaxLength="255" Nullable="false"/>
        <Property Name="LastChangedBy" Type="Edm.String" MaxLength="12" Nullable="false"/>
        <Property Name="LocalLastChangedAt" Type="Edm.DateTimeOffset" Precision="7" Nullable="false"/>
      </EntityType>
      <Action Name="releaseBlock" EntitySetPath="_it" IsBound="true">
        <Parameter Name="_it" Type="com.example.zrt1_api_blocked_order.BlockedOrderType" Nullable="false"/>
        <Parameter Name="ReviewNote" Type="Edm.String" MaxLength="255" Nullable="false"/>
        <ReturnType Type="com.example.zrt1_api_blocked_order.BlockedOrderType" Nullable="false"/>
      </Action>
      <Action Name="rejectOrder" EntitySetPath="_it" IsBound="true">
        <Parameter Name="_it" Type="com.example.zrt1_api_blocked_order.BlockedOrderType" Nullable="false"/>
        <Parameter Name="Reason" Type="Edm.String" MaxLength="255" Nullable="false"/>
        <ReturnType Type="com.example.zrt1_api_blocked_order.BlockedOrderType" Nullable="false"/>
      </Action>
      <EntityContainer Name="Container">
        <EntitySet Name="BlockedOrder" EntityType="com.example.zrt1_api_blocked_order.BlockedOrderType"/>
      </EntityContainer>
      <Annotations Target="SAP__self.Container/BlockedOrder">
        <Annotation Term="SAP__core.OptimisticConcurrency">
          <Collection><PropertyPath>LocalLastChangedAt</PropertyPath></Collection>
        </Annotation>
      </Annotations>
      <Annotations Target="SAP__self.releaseBlock(SAP__self.BlockedOrderType)">
        <Annotation Term="SAP__common.Label" String="Release Credit Block"/>
      </Annotations>
      <Annotations Target="SAP__self.releaseBlock(SAP__self.BlockedOrderType)/ReviewNote">
        <Annotation Term="SAP__common.Label" String="Review Note"/>
      </Annotations>
      <Annotations Target="SAP__self.rejectOrder(SAP__self.BlockedOrderType)">
        <Annotation Term="SAP__common.Label" String="Reject Order"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/SalesOrder">
        <Annotation Term="SAP__common.Label" String="Sales Order"/>
        <Annotation Term="SAP__core.Immutable"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/SoldToParty">
        <Annotation Term="SAP__common.Label" String="Sold-To Party"/>
        <Annotation Term="SAP__core.Computed"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/CustomerName">
        <Annotation Term="SAP__common.Label" String="Customer"/>
        <Annotation Term="SAP__core.Computed"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/NetAmount">
        <Annotation Term="SAP__common.Label" String="Net Amount"/>
        <Annotation Term="SAP__measures.ISOCurrency" Path="Currency"/>
        <Annotation Term="SAP__core.Computed"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/Currency">
        <Annotation Term="SAP__common.Label" String="Currency"/>
        <Annotation Term="SAP__core.Computed"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/CreditLimit">
        <Annotation Term="SAP__common.Label" String="Credit Limit"/>
        <Annotation Term="SAP__measures.ISOCurrency" Path="Currency"/>
        <Annotation Term="SAP__core.Computed"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/CreditExposure">
        <Annotation Term="SAP__common.Label" String="Credit Exposure"/>
        <Annotation Term="SAP__measures.ISOCurrency" Path="Currency"/>
        <Annotation Term="SAP__core.Computed"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/OverdueAmount">
        <Annotation Term="SAP__common.Label" String="Overdue Amount"/>
        <Annotation Term="SAP__measures.ISOCurrency" Path="Currency"/>
        <Annotation Term="SAP__core.Computed"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/BlockStatus">
        <Annotation Term="SAP__common.Label" String="Block Status"/>
        <Annotation Term="SAP__core.Computed"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/ReviewNote">
        <Annotation Term="SAP__common.Label" String="Review Note"/>
        <Annotation Term="SAP__core.Computed"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/LastChangedBy">
        <Annotation Term="SAP__common.Label" String="Last Changed By"/>
        <Annotation Term="SAP__core.Computed"/>
      </Annotations>
      <Annotations Target="SAP__self.BlockedOrderType/LocalLastChangedAt">
        <Annotation Term="SAP__common.Label" String="Last Changed At"/>
        <Annotation Term="SAP__core.Computed"/>
      </Annotations>
    </Schema>
  </edmx:DataServices>
</edmx:Edmx>
